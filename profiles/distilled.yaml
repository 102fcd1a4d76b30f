# The shipped default's second round: it goes on from the first, and learns half of its crops from two teachers.
# The shipped weights had the `default` and `accurate` of release 0.2.0 as parent and teachers.
extends: default
seed: 2
network:
  start_from: default
  keep_shapes: false
  teachers: [accurate, default]
training:
  steps: 14000
  learning_rate: 0.001
