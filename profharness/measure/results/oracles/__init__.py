"""The oracles. Each decides some of the results that differ from eager's, and leaves the rest to the next."""
