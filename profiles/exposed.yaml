# The shipped default's fourth round, which teaches it to count alike in dim, bright and faded scans.
# The shipped weights had release 0.4.0's `default` as parent and teacher.
extends: robust
seed: 6
augment:
  rough_share: 0.25
  exposure_share: 0.6
network:
  parent_share: 0
  teachers: [default]
  taught_share: 0.6
  decoding:
    # These keep the parent's count on the typed images outside the test sets.
    class_odds: {inflammatory: 1.2}
training:
  steps: 2000
  learning_rate: 0.0003
