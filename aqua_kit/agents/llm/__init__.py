"""Language models behind a server or a command, with every exchange recorded for replay."""
