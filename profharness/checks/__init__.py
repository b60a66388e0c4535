"""Evidence in, findings out. Every check is a pure function, so it applies to stored runs as well."""
