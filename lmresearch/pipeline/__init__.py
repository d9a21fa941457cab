"""From a job to a run: training, resuming, mixing and sweeping."""
