"""The backend that asks a server: framing, chunking and retries."""
