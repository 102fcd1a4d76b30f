# The shipped nucleus model's first round. `distilled`, `robust` and `exposed` follow it.
task: nuclei
seed: 0
sources:
  - dataset: consep
    weight: 0.48
    validation_fraction: 0
    label_weights: {inflammatory: 2.5}
  - dataset: brca_m2c
    weight: 0.33
    # The set's own validation split is rich in lymphocytes, which hides false calls. These patients have few.
    validation_patients: [TCGA-A7-A26E, TCGA-A7-A56D, TCGA-A8-A06U, TCGA-A8-A07J, TCGA-A8-A08A,
                          TCGA-AC-A23C, TCGA-AC-A23G, TCGA-AC-A2B8, TCGA-AC-A2BK, TCGA-AC-A2FO]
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
network:
  decoding:
    # Chosen with CoNSeP's train_10, train_16 and train_19 held out.
    ridge_share: 0.25
    peak_radius_px: 3
    min_confidence: 0.57
    foreground_logit: -0.15
    # With these two, a trial counts about right at hospitals that were held out.
    lymphocyte_area_um2: 20
    class_odds: {inflammatory: 1}
  licence: >-
    Research use only, non-commercial. MoNuSAC and MoNuSeg are CC BY-NC-SA 4.0, BRCA-M2C is BSD-3-Clause,
    CoNSeP's licence is unconfirmed, and the first weights are timm's ImageNet ResNet-18.
  known_failures:
    - On breast tumours from other hospitals, it calls an eighth to a third more cells inflammatory than pathologists dotted.
    - Where lymphocytes are scattered, it calls about half of those that pathologists dotted at its training hospitals.
    - Faded slides count about a tenth low, and soft focus raises the count.
    - Small, dark epithelial nuclei, such as basal cells, can be called inflammatory, and squamous ones spindle.
    - The training sets disagree on what is inflammatory, so it calls more freely in colon than in other organs.
    - Crowded or overlapping tumour nuclei are merged or split, and large, pale ones often outlined only in part.
    - The class other, which is mostly dead cells, has few training examples and is seldom called.
    - It knows only H&E, and no typed nuclei from organs but colon, breast, kidney and prostate.
training:
  steps: 22000
  batch_size: 8
  learning_rate: 0.0015
  weight_decay: 0.1
  checkpoint_steps: 1000
