# A second network that shares no weights with the first, reads 0.25 µm pixels, and is averaged with it.
# The shipped model's parent is the `accurate` of release 0.2.0, which is twice as deep as `default`.
extends: default
seed: 3
sources:
  - dataset: consep
    weight: 0.63
    validation_fraction: 0
    label_weights: {inflammatory: 2}
  - dataset: brca_m2c
    weight: 0.21
    validation_patients: [TCGA-AC-A23G, TCGA-AC-A2B8, TCGA-AC-A2BK]
    classes:
      stromal: [spindle, other]
      unlabelled: [epithelial, spindle, other]
    label_weights: {tumour: 4, stromal: 4, unlabelled: 5}
  - dataset: monusac
    weight: 0.1
    validation_patients: [TCGA-2Z-A9JG, TCGA-A2-A0ES]
    classes:
      macrophage: [inflammatory, spindle, other]
      unlabelled: [spindle, other]
  - dataset: monuseg_test
    weight: 0.06
    mpp: 0.25
    validation_fraction: 0
    exclude_patients: [TCGA-AC-A2FO]
augment:
  # Or the network could tell the sets, and so their conventions, apart by sharpness.
  coarse_share: 0.25
  rough_share: 0.4
network:
  start_from: default
  keep_shapes: false
  average_with_parent: true
  fine_input: true
  blocks: [2, 2, 2]
  decoding:
    views: 8
    # On held-out colon, the rule for small nuclei loses inflammatory cells.
    lymphocyte_area_um2: 0
training:
  steps: 12000
