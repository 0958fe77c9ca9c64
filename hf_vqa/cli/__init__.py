"""The `hf-vqa` command. A module per subcommand; each imports heavy libraries only inside its `run`."""
