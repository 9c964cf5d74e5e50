"""The one-time set-up of a switch that runs the bundled P4 program."""
