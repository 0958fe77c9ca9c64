# The model that ships as starter-dag. docs/results.md lists the commands and the data.
model: dag
epochs: 7
batch_size: 256
questions_per_photo: 4
settings:
  # These two keep it small enough to ship. Other words are embedded when they are first met.
  max_words: 5000
  max_answers: 3300
