"""The part of `audit` that runs inside someone else's script. It imports torch only once they have."""
