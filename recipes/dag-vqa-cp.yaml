# DAG on VQA-CP v2, as in section IV-C of the paper. It used 36 Bottom-Up features a photo (--features) and GloVe
# (--set word_vectors=glove.6B.300d.txt). For its "DAG w. Q", add --set recognizer_sees_question=true.
model: dag
optimizer: rmsprop
schedule: constant
weight_decay: 0
derived_questions: 0
stages:  # the paper gives the rates, but neither the epochs nor the order of the first two
  - {part: groups, epochs: 10, learning_rate: 1e-4}
  - {part: recognizer, epochs: 10, learning_rate: 1e-4}
  - {part: all, epochs: 10, learning_rate: 5e-5}
# The paper is silent on these, so they are Bottom-Up's.
batch_size: 512
max_grad_norm: 0.25

settings:
  grounding: attention  # eq. 4; the paper names no other for this dataset
  hidden_size: 512
  candidates: 100
  candidate_size: 100
  objective: paper
  group_loss_weight: 0.1
  recognizer_sees_question: false
  question_shortcut: false
  grounding_loss_weight: 0
  word_vectors: none  # until GloVe is given
  word_size: 300
  max_answers: 2000
  min_answer_count: 1
  answer_prior: 0
  # The paper is silent on these.
  dropout: 0.3
  feature_dropout: 0
