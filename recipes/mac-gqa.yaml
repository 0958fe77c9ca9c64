# MAC with its authors' GQA settings (stanfordnlp/mac-network, branch gqa). They used GQA's object features (--features)
# and GloVe (--set word_vectors=glove.6B.300d.txt). They also halved the rate on a plateau and evaluated a moving
# average of the weights, which this loop does not do.
model: mac
optimizer: adamw  # Adam, as there is no weight decay
weight_decay: 0
learning_rate: 3e-4
schedule: constant
epochs: 25
batch_size: 128
max_grad_norm: 8
derived_questions: 0
questions_per_photo: 4  # ours: a photo is read once for up to four of its questions

settings:
  hidden_size: 512
  mac_steps: 4
  dropout: 0.15
  sigmoid_loss: true
  word_vectors: none  # until GloVe is given
  word_size: 300
  min_answer_count: 1
  answer_prior: 0
