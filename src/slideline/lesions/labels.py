"""A slide's truth: where the lesion is, and which parts of the slide nobody has labelled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from slideline.lesions.settings import LabelSettings
from slideline.lesions.store import Label
from slideline.slides.annotations import Annotation, covered_area, outline_mask, rasterise
from slideline.slides.annotations.annotation import polygons_of
from slideline.slides.region import Region
from slideline.slides.tissue import Tissue


@dataclass(frozen=True)
class Truth:
    """Geometries are in level-0 pixels."""

    lesion: BaseGeometry
    left_out: BaseGeometry
    """Exclusion outlines and twin sections."""
    tissue: Tissue
    """Without what is left out."""
    left_out_mm2: float
    foci: list[BaseGeometry]
    """The lesion's pieces as they were drawn. One that an exclusion cuts in two is still one."""

    def label_mask(self, region: Region, downsample: float) -> np.ndarray:
        """Background, tissue or lesion for each pixel of a region whose pixels are `downsample` times level 0's."""
        rows, columns = (np.arange(edge.start, edge.stop) + 0.5 for edge in region.slices())
        x_px, y_px = columns[None] * downsample, rows[:, None] * downsample
        width_px, height_px = self.tissue.slide_size_px
        labels = (self.tissue.contains(x_px, y_px) & (x_px < width_px) & (y_px < height_px)).astype(np.uint8)
        labels[drawn(self.left_out, region, downsample)] = Label.BACKGROUND
        labels[drawn(self.lesion, region, downsample)] = Label.LESION
        return labels


def lesion_outlines(annotations: Sequence[Annotation], settings: LabelSettings) -> list[Annotation]:
    return [annotation for annotation in annotations if annotation.is_labelled(settings.lesion)]


def find_truth(tissue: Tissue, annotations: Sequence[Annotation], settings: LabelSettings) -> Truth:
    left_out = covered_area(annotation for annotation in annotations if annotation.is_labelled(settings.excluded))
    lesion = covered_area(lesion_outlines(annotations, settings)) & shapely.box(0, 0, *tissue.slide_size_px)
    foci = [focus for piece in polygons_of(lesion) if (focus := piece - left_out).area]
    lesion = shapely.MultiPolygon(list(polygons_of(lesion - left_out)))
    whole = Region(0, 0, *tissue.mask.shape[::-1])
    mask = tissue.mask & ~drawn(left_out, whole, tissue.downsample)
    if settings.drop_twin_sections and not lesion.is_empty:
        twins = _unannotated_sections(replace(tissue, mask=mask), lesion, settings.section_gap_um)
        left_out |= outline_mask(twins, downsample=tissue.downsample) - lesion
        mask &= ~twins
    kept = replace(tissue, mask=mask)
    return Truth(lesion, left_out, kept, tissue.area_mm2 - kept.area_mm2, foci)


def drawn(geometry: BaseGeometry, region: Region, downsample: float) -> np.ndarray:
    origin_px = (region.x_px * downsample, region.y_px * downsample)
    shape = (region.height_px, region.width_px)
    return rasterise([geometry], shape, origin_px=origin_px, downsample=downsample)


def _unannotated_sections(tissue: Tissue, lesion: BaseGeometry, gap_um: float) -> np.ndarray:
    """A section is tissue and the glass within half the gap of it, so a core's fragments stay together."""
    # Grown by a pixel, so that even the smallest outline marks one.
    marked = rasterise([lesion.buffer(tissue.downsample, 1)], tissue.mask.shape, downsample=tissue.downsample)
    distance_px = cv2.distanceTransform((~(tissue.mask | marked)).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    _, sections = cv2.connectedComponents((distance_px <= ceil(gap_um / 2 / tissue.mpp)).view(np.uint8))
    return (sections > 0) & ~np.isin(sections, np.unique(sections[marked]))
