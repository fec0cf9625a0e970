"""What the timeline knows about runs: their progress, their pictures, and what the next one will reuse."""
