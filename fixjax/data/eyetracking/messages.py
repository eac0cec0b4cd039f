"""Interprets an experiment's messages: which stimulus they name, and when it was on the screen."""

import dataclasses
import enum
import math
import re
from collections.abc import Sequence

import numpy as np

from fixjax.data.gaze import some_of
from fixjax.data.name_matching import LETTER, ImageMatcher
from fixjax.data.pictures.finding import PICTURE_SUFFIXES
from fixjax.errors import FixjaxError

_STIMULUS = "image|img|picture|pic|stim|stimulus|scene|display"
_ON, _OFF = "on|onset|online|starts?|begins?|show", "off|offset|offline|ends?|stop|hide"
_IMAGE_SUFFIX = re.compile(rf"\.({'|'.join(suffix[1:] for suffix in PICTURE_SUFFIXES)})(?![^\W_])", re.IGNORECASE)
_BEFORE_NAME = re.compile(rf"""[\s=,;:"'(\[]+|(?<![^\W_])({_ON}|{_OFF})_""", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PATH = re.compile(r"\S*[/\\]")
_COMPONENT = re.compile(r"(\w+)_(on|off)set", re.IGNORECASE)
_OTHER_COMPONENT = re.compile("fix|cross|^i[st]i|sound|audio|tone|beep|resp|key|mouse|sacc|trial|record", re.IGNORECASE)
_MAX_REDRAW_MS = 5


def _make_phrase(nouns: str, verbs: str) -> str:
    return rf"(({nouns}) ?({verbs})|({verbs}) ?({nouns}))\b"


_TRIAL_START = re.compile(_make_phrase("trial", "start|begin|id"))
_ONSET = re.compile(_make_phrase(_STIMULUS, _ON) + "|synctime$")
_OFFSET = re.compile(
    "|".join([_make_phrase(f"{_STIMULUS}|trial", _OFF), _make_phrase("mask|blank|feedback", _ON), r"trial result\b"])
    + "|(blank screen|stop|end)$"
)


class Action(enum.IntEnum):
    """What a message does. From `MENTION` upwards, the first message of the highest kind gives a stimulus's onset."""

    NONE = 0
    CLEAR = 1
    """Ends what `LOAD` drew."""
    OFFSET = 2
    VARIABLE = 3
    """Names the trial's stimulus, at any time."""
    MENTION = 4
    LOAD = 5
    ONSET = 6
    DECLARED_ONSET = 7


@dataclasses.dataclass(frozen=True)
class Message:
    action: Action
    stimulus: str = ""
    is_image: bool = False
    """Whether `stimulus` is among the images."""
    starts_trial: bool = False
    component: str = ""
    """The `face` of `face_ONSET` or `face_OFFSET`, which need not be the stimulus."""
    is_component_onset: bool = False


@dataclasses.dataclass
class Presentation:
    """One stimulus on the screen, from `start` until just before `end`."""

    start: float
    end: float = math.inf
    stimulus: str = ""
    rect: np.ndarray | None = None
    action: Action = Action.NONE
    """Of the message that gave `start`."""
    is_image: bool = False
    is_drawn: bool = False


type TimedMessage = tuple[float, Message, np.ndarray | None]
"""With the rectangle at which it puts its stimulus."""


def _split_words(text: str) -> str:
    return " ".join(_WORD.findall(text)).lower().removeprefix("message ")  # SMI's prefix


def _get_subject(words: str) -> str:
    return " ".join(word for word in words.split() if not re.fullmatch(f"{_ON}|{_OFF}", word))


def parse_message(text: str, matcher: ImageMatcher, onset_message: str | None = None) -> Message:
    stimulus, is_image = extract_stimulus(text, matcher)
    words = _split_words(_PATH.sub(" ", text.replace(stimulus, " ")) if stimulus else text)
    starts_trial = bool(_TRIAL_START.match(words))
    has_onset_verb, has_offset_verb = (re.search(rf"\b({_STIMULUS}|trial)?({verbs})\b", words) for verbs in (_ON, _OFF))
    ends_declared = (
        onset_message and has_offset_verb and _get_subject(words) == _get_subject(_split_words(onset_message))
    )
    if ends_declared:
        action = Action.OFFSET
    elif onset_message and onset_message.lower() in text.lower():
        action = Action.DECLARED_ONSET
    elif stimulus and re.match(r"(v trial )?var\b", words):
        action = Action.VARIABLE
    elif stimulus and "imgload" in words:
        action = Action.LOAD
    elif has_offset_verb if stimulus else _OFFSET.match(words):
        action = Action.OFFSET
    elif (has_onset_verb if stimulus else _ONSET.match(words)) and not starts_trial and not onset_message:
        action = Action.ONSET
    elif stimulus:
        action = Action.MENTION
    else:
        action = Action.CLEAR if words == "v clear" else Action.NONE
    if action is Action.NONE and (match := _COMPONENT.fullmatch(text)) and not _OTHER_COMPONENT.search(match[1]):
        return Message(action, component=match[1], is_component_onset=match[2].lower() == "on")
    return Message(action, stimulus, is_image, starts_trial)


def extract_stimulus(text: str, matcher: ImageMatcher) -> tuple[str, bool]:
    """Returns the image or other image file that `text` names, if any, and whether it is among the images."""

    def score_path(path: str) -> int:  # the whole file name comes first, then its directories
        *directories, name = re.split(r"[/\\]", path)
        return 2 * len(name) + bool(directories)

    if suffix := _IMAGE_SUFFIX.search(text):
        head = text[: suffix.end()]
        tails = [head, *(head[gap.end() :] for gap in _BEFORE_NAME.finditer(head))]  # a name may contain spaces
        matches = [tail for tail in tails if matcher.find_candidates(tail)]
        return max(matches[::-1], key=score_path, default=tails[-1]), bool(matches)
    words = filter(LETTER.search, _BEFORE_NAME.sub(" ", _COMPONENT.sub(r"\1", text)).split())
    word = next(filter(matcher.find_candidates, words), "")
    return word, bool(word)


def find_presentations(messages: Sequence[TimedMessage], gaze_times: np.ndarray, table_name: str) -> list[Presentation]:
    """Returns one trial's presentations, in order.

    Args:
        messages: the trial's, by time. A stimulus may be named before, as or after it appears.
        gaze_times: the ascending midpoints of the trial's samples or fixations.
        table_name: for errors.
    """
    variables = {message.stimulus: message.is_image for _, message, _ in messages if message.action is Action.VARIABLE}
    named_images = [stimulus for stimulus, is_image in variables.items() if is_image] or list(variables)[:1]
    if len(named_images) > 1:
        raise FixjaxError(
            f"{table_name}: one trial's variables name {some_of(named_images)}: name its image in `trials`"
        )
    presentations = _replay_messages(_resolve_components(messages, table_name), gaze_times)
    first_gaze, last_gaze = gaze_times[[0, -1]] if len(gaze_times) else (math.inf, -math.inf)
    if not any(
        entry.start <= last_gaze and (entry.end > first_gaze or entry.action > Action.MENTION)
        for entry in presentations
    ):
        # The messages were written after the gaze, or time nothing: the stimulus fills the trial.
        named = max(
            reversed(presentations), key=lambda entry: (entry.is_image, bool(entry.stimulus)), default=Presentation(0)
        )
        offsets = (time for time, message, _ in messages if message.action is Action.OFFSET and time > first_gaze)
        presentations = [Presentation(-math.inf, next(offsets, math.inf), named.stimulus, named.rect)]
    for entry in presentations:
        entry.stimulus = entry.stimulus or "".join(named_images)
    return presentations


def _resolve_components(messages: Sequence[TimedMessage], table_name: str) -> Sequence[TimedMessage]:
    """If no other message times the stimulus, takes the trial's only visual component for it."""
    components = list(dict.fromkeys(message.component for _, message, _ in messages if message.is_component_onset))
    if not components or any(message.action > Action.MENTION for _, message, _ in messages):
        return messages
    if len(components) > 1:
        raise FixjaxError(
            f"{table_name}: the image may appear at {some_of(f'{name}_ONSET' for name in components)}: name the "
            'message with `onset_message="TEXT"`; if the image fills the trial, name the one that starts it'
        )
    onset, offset = Message(Action.ONSET), Message(Action.OFFSET)
    return [
        (
            time,
            (onset if message.is_component_onset else offset) if message.component == components[0] else message,
            rect,
        )
        for time, message, rect in messages
    ]


def _replay_messages(messages: Sequence[TimedMessage], gaze_times: np.ndarray) -> list[Presentation]:
    presentations: list[Presentation] = []
    for time, message, rect in messages:
        action, stimulus = message.action, message.stimulus
        last = presentations[-1] if presentations else None
        if last and action is Action.LOAD and stimulus == last.stimulus and time - last.end <= _MAX_REDRAW_MS:
            last.end = math.inf  # cleared and drawn again
        current = last if last and last.end == math.inf else None
        if current and action is Action.CLEAR and current.is_drawn:
            current.end = time
        if current and action is Action.OFFSET and (not current.stimulus or stimulus in ("", current.stimulus)):
            current.end = time
        if action < Action.MENTION:
            continue
        if last and not last.stimulus and stimulus and action < Action.ONSET:
            target = last
        elif current and current.stimulus and stimulus in ("", current.stimulus):
            target = current
            if action > current.action:
                current.start, current.action = time, action
        elif current and current.is_image and not message.is_image and _is_overlay(current, time, rect, gaze_times):
            continue
        elif current and current.is_image and _is_simultaneous(current, time, rect, gaze_times):
            raise FixjaxError(
                f"{current.stimulus!r} and {stimulus!r} were on the screen together: give `images` one of them"
            )
        else:
            if current:
                current.end = time
            presentations.append(target := Presentation(time, action=action))
        target.stimulus = stimulus or target.stimulus
        target.rect = rect if target.rect is None else target.rect
        target.is_image |= message.is_image
        target.is_drawn |= action is Action.LOAD
    return presentations


def _is_overlay(current: Presentation, time: float, rect: np.ndarray | None, gaze_times: np.ndarray) -> bool:
    """Tests whether `rect` covers less than half of `current` or, if its size is unknown, is drawn beside it."""
    if rect is None or current.rect is None or np.isnan(rect).any():
        return _is_simultaneous(current, time, rect, gaze_times)
    overlap = np.minimum(rect[:2] + rect[2:], current.rect[:2] + current.rect[2:]) - np.maximum(
        rect[:2], current.rect[:2]
    )
    return bool(overlap.clip(0).prod() < current.rect[2:].prod() / 2)


def _is_simultaneous(current: Presentation, time: float, rect: np.ndarray | None, gaze_times: np.ndarray) -> bool:
    """Tests whether a stimulus is drawn elsewhere than `current`, with no gaze between the two."""
    if rect is None or current.rect is None or (abs(rect[:2] - current.rect[:2]) <= 1).all():
        return False
    return not np.diff(np.searchsorted(gaze_times, [current.start, time])).item()
