"""OpenTelemetry spans: out of their envelopes, through their conventions, into runs."""
