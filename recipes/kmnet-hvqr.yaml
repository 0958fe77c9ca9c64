# KM-net on HVQR. The paper used 36 bottom-up attention regions (--features) and leaves its optimiser and sizes to a
# supplement that is not public, so these are ours. On a generated benchmark the defaults are enough.
model: kmnet
epochs: 12
batch_size: 128
learning_rate: 2e-3
derived_questions: 0

settings:
  word_size: 300
  hidden_size: 512
  dropout: 0.2
