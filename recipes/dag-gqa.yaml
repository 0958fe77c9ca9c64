# DAG on GQA, as in section IV-B of the paper. It used GQA's object features (--features) and GloVe
# (--set word_vectors=glove.6B.300d.txt).
model: dag
optimizer: rmsprop
learning_rate: 5e-5
schedule: constant
weight_decay: 0
derived_questions: 0
# The paper is silent on these, so they are MAC's.
epochs: 25
batch_size: 128
max_grad_norm: 8
questions_per_photo: 4  # ours: a photo is read once for up to four of its questions

settings:
  grounding: mac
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
  min_answer_count: 1
  answer_prior: 0
  # The paper is silent on these. MAC has four steps, and its cells get half of `dropout`.
  mac_steps: 4
  dropout: 0.3
  feature_dropout: 0
