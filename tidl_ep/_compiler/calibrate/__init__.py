"""What happens while frames arrive: float results, the checks on them, and the choice of frames for each purpose."""
