# The default network made twice as deep, at finer pixels, and averaged with its parent.
# The shipped model's parent is itself deep: it is the `accurate` of release 0.2.0. So a retraining will differ.
extends: default
seed: 2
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
patches:
  mpp: 0.2
augment:
  crop_px: 288
network:
  start_from: default
  keep_shapes: false
  average_with_parent: true
  blocks: [2, 2, 2]
  decoding:
    views: 8
    # The default's thresholds, in the finer pixels.
    peak_radius_px: 4
    reach_px: 6
    min_votes: 7.5
    # On held-out colon, the rule for small nuclei loses inflammatory cells.
    lymphocyte_area_um2: 0
training:
  steps: 11000
  learning_rate: 0.0008
