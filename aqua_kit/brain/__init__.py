"""WorldQuant BRAIN: its simulation and checks, its formula language, and a client of its service."""
