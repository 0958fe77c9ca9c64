# The model that ships as starter-dag. docs/results.md lists the commands and the data.
model: dag
settings:
  # These two keep it small enough to ship. Other words are embedded when they are first met.
  max_words: 5000
  max_answers: 3300
