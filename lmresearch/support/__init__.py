"""What every layer needs: jobs, errors, files, threads, kernels and arrays of strings."""
