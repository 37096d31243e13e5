"""What a run does differently for translation and for classification."""

from keras_unidrop.runs.tasks.base import Task
from keras_unidrop.runs.tasks.classification import ClassificationTask
from keras_unidrop.runs.tasks.monolingual import MonolingualTask
from keras_unidrop.runs.tasks.self_training import SelfTrainingTask
from keras_unidrop.runs.tasks.translation import TranslationTask

TASKS: dict[str, type[Task]] = {task.kind: task for task in (TranslationTask, ClassificationTask)}
TASKS_WITH_A_POOL: dict[str, type[Task]] = {t.kind: t for t in (MonolingualTask, SelfTrainingTask)}
