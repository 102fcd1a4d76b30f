# The default network made twice as deep and trained further. It runs on eight flips and turns.
# The shipped weights grew from the default of release 0.1.0, so a retraining will differ a little.
extends: default
seed: 1
sources:
  - dataset: consep
    weight: 0.6
    validation_fraction: 0
    label_weights: {inflammatory: 2}
  - dataset: brca_m2c
    weight: 0.22
    validation_patients: [TCGA-AC-A23G, TCGA-AC-A2B8, TCGA-AC-A2BK]
    classes:
      stromal: [spindle, other]
      unlabelled: [epithelial, spindle, other]
    label_weights: {tumour: 4, stromal: 4, unlabelled: 5}
  - dataset: monusac
    weight: 0.11
    validation_patients: [TCGA-2Z-A9JG, TCGA-A2-A0ES]
    classes:
      macrophage: [inflammatory, spindle, other]
      unlabelled: [spindle, other]
  - dataset: monuseg_test
    weight: 0.07
    mpp: 0.25
    validation_fraction: 0
    exclude_patients: [TCGA-AC-A2FO]
network:
  start_from: default
  keep_shapes: false
  blocks: [2, 2, 2]
  decoding:
    views: 8
training:
  steps: 12000
  learning_rate: 0.001
  checkpoint_steps: 2000
