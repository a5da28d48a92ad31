"""Routes for tokens, deletion and the state of the service."""
