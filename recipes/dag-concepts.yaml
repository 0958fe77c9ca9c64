# The concept recognition task of the DAG paper's section IV-A, on a dataset from `hf-vqa prepare visual-genome`: a box
# and a group go in, and a concept comes out. The paper pooled ResNet-101 over the box (--backbone microsoft/resnet-101).
# Its baselines are --set recognizer=single-label, multi-label and unshared.
model: dag
derived_questions: 0
# The paper is silent on how this task is trained, so these follow dag-gqa.yaml.
optimizer: rmsprop
learning_rate: 5e-5
schedule: constant
weight_decay: 0
epochs: 25
batch_size: 128
max_grad_norm: 8

settings:
  given_group: true
  hidden_size: 512
  candidates: 100
  candidate_size: 100
  objective: paper
  recognizer_sees_question: false
  question_shortcut: false
  grounding_loss_weight: 0
  word_vectors: none
  max_answers: 1000
  min_answer_count: 1
  answer_prior: 0
  # The paper is silent on these.
  dropout: 0.3
  feature_dropout: 0
