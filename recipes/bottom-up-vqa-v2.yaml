# Bottom-Up on VQA v2, with the settings of hengyuan-hu/bottom-up-attention-vqa. It used 36 Bottom-Up features a photo
# (--features) and GloVe (--set word_vectors=glove.6B.300d.txt).
model: bottom-up
optimizer: adamax
learning_rate: 2e-3
schedule: constant
weight_decay: 0
epochs: 30
batch_size: 512
max_grad_norm: 0.25
derived_questions: 0

settings:
  hidden_size: 1024
  dropout: 0.3  # gives 0.2 in the attention and 0.5 in the classifier
  sigmoid_loss: true
  word_vectors: none  # until GloVe is given
  word_size: 300
  min_answer_count: 9
  answer_prior: 0
  feature_dropout: 0
