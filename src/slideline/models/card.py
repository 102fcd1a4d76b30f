"""Model folders and their cards."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from slideline import __version__
from slideline.errors import SlidelineError
from slideline.files import write_json

CARD_FILE = "card.json"
SHIPPED_MODELS = Path(__file__).with_name("shipped")


class ModelCard(BaseModel):
    """How to run a model, where it came from and how good it is."""

    format: Literal[1] = 1
    name: str
    task: str
    architecture: str
    classes: tuple[str, ...]
    mpp: float = Field(gt=0)
    """The pixel size of its input."""
    decoding: dict[str, Any] = Field(default_factory=dict)
    """The architecture's own settings for turning output into results."""
    network_folder: str = "."
    """Where the network's files are, relative to the card."""
    partner_folder: str | None = None
    """A second model, relative to the card, whose output is averaged with this one's."""
    stain_range: dict[str, tuple[float, float]] = Field(default_factory=dict)
    data: list[dict[str, Any]] = Field(default_factory=list)
    settings: dict[str, Any] = Field(default_factory=dict)
    code_version: str = __version__
    hardware: str = ""
    scores: dict[str, Any] = Field(default_factory=dict)
    known_failures: tuple[str, ...] = ()
    licence: str = ""

    def save(self, folder: Path) -> None:
        write_json(folder / CARD_FILE, self.model_dump(mode="json"))

    @classmethod
    def load(cls, folder: Path) -> ModelCard:
        try:
            return cls.model_validate_json((folder / CARD_FILE).read_bytes())
        except ValidationError as error:
            problem = error.errors()[0]
            raise SlidelineError(
                f"{folder / CARD_FILE}: {'.'.join(map(str, problem['loc'])) or 'the card'}: {problem['msg']}. "
                "Copy the model folder again, or update Slideline."
            ) from error


def shipped_models(task: str) -> list[str]:
    cards = sorted(SHIPPED_MODELS.glob(f"*/{CARD_FILE}"))
    return [card.parent.name for card in cards if ModelCard.load(card.parent).task == task]


def find_model(model: str | Path, task: str) -> Path:
    """The folder of a shipped model's name, or of a path."""
    shipped = shipped_models(task)
    folder = SHIPPED_MODELS / model if model in shipped else Path(model)
    if not (folder / CARD_FILE).is_file():
        raise SlidelineError(
            f"{model}: it is no model. Give a folder with a {CARD_FILE}, or one of: {', '.join(shipped)}."
        )
    if (found := ModelCard.load(folder).task) != task:
        raise SlidelineError(f"{model}: this model is for {found}, not {task}. Choose another.")
    return folder
