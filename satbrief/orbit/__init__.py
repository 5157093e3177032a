"""Elements, passes, windows and the ground track. Nothing here reads a clock or opens a socket."""
