"""What the text of a note says. Standard library only: probes import it inside user runs."""
