"""Private. What readers of transcripts share, and the readers that belong to no agent program or model API."""
