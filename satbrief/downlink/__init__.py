"""Briefs, the outbox and the protocol. Nothing here reads a clock or opens a socket."""
