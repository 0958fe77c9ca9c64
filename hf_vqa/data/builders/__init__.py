"""The public benchmarks: their official files read as rows of the one schema."""
