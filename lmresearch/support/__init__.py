"""What every layer needs: errors, files, threads, kernels and arrays of strings."""
