# A small DAG for the drawn world (`hf-vqa prepare drawn`). It downloads nothing.
model: dag
backbone: pixels
epochs: 10
batch_size: 64
learning_rate: 5e-3

settings:
  hidden_size: 64
  word_size: 32
  candidate_size: 32
  dropout: 0.1
