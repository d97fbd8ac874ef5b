"""The training loop, and what it stands on: the scaffold, counters, summaries and vocabularies."""

from .checkpoints import DivergedError
from .counters import global_step
from .scaffold import Scaffold
from .summaries import merge_all_summaries, scalar_summary
from .trainer import Result, Trainer
from .vocabulary import VocabularyTable
from .writer import SummaryWriter

__all__ = [
    "DivergedError",
    "Result",
    "Scaffold",
    "SummaryWriter",
    "Trainer",
    "VocabularyTable",
    "global_step",
    "merge_all_summaries",
    "scalar_summary",
]
