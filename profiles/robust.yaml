# The shipped default's third round, which teaches it that blurred or small tumour nuclei are no lymphocytes.
# The shipped weights had release 0.3.0's `default` as parent, and the `parent/` folder of `accurate` as teacher.
extends: default
seed: 4
sources:
  - dataset: consep
    weight: 0.48
    validation_fraction: 0
    label_weights: {inflammatory: 2.5}
  - dataset: brca_m2c
    weight: 0.33
    validation_patients: [TCGA-AC-A23G, TCGA-AC-A2B8, TCGA-AC-A2BK]
    classes:
      stromal: [spindle, other]
      unlabelled: [epithelial, spindle, other]
    label_weights: {tumour: 5, stromal: 4, unlabelled: 6}
  - dataset: monusac
    weight: 0.13
    validation_patients: [TCGA-2Z-A9JG, TCGA-A2-A0ES]
    classes:
      macrophage: [inflammatory, spindle, other]
      unlabelled: [spindle, other]
    label_weights: {epithelial: 3, unlabelled: 3}
  - dataset: monuseg_test
    weight: 0.06
    mpp: 0.25
    validation_fraction: 0
    exclude_patients: [TCGA-AC-A2FO]
augment:
  rough_share: 0.5
network:
  start_from: default
  keep_shapes: false
  parent_share: 0.5
  teachers: [accurate]
  taught_share: 0.4
training:
  steps: 10000
  learning_rate: 0.0007
