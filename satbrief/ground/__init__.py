"""The ground station: receiver, archive, exports and commands."""
