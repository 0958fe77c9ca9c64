# The model that ships as starter-kmnet. docs/kmnet.md lists the commands and the data. Run it from the checkout's root.
model: kmnet
epochs: 5
batch_size: 64

settings:
  # Its users' photos and facts are not the training scenes', so it leans less on those.
  things_from: hf_vqa/starters/starter-kmnet/facts.csv
  novelty_cost: 0.5
  least_presence: -3.5
  answers_in_scene_words: false
