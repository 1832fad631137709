"""Audio augmentation: speed, gain, channel, reverberation and additive noise."""

from dmhmm.trainer.dataset.augmentation.distortion import (
    Augmentation,
    AugmentedAudio,
    augment_audio,
)

__all__ = ["Augmentation", "AugmentedAudio", "augment_audio"]
