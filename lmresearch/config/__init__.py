"""From a command line to one immutable `Job`. Only this package uses Hydra."""
