"""The schema of each tabular layout, one entry a vendor, and how a header is matched to one."""

import dataclasses
import functools

from fixjax.data.display import CoordinateSystem as System
from fixjax.data.eyetracking.formats import pupil, smi, tobii
from fixjax.data.eyetracking.schema import Header, PositionColumns, RowType, TableSchema, make_identifier_names
from fixjax.data.tables.cells import to_keyword


def _make_undeclared(*patterns: str, row_type: RowType | None = RowType.FIXATIONS) -> tuple[PositionColumns, ...]:
    """Returns columns of image pixels, or of screen pixels if a screen is described."""
    return tuple(PositionColumns(pattern, System.PICTURE, System.SCREEN, row_type) for pattern in patterns)


def _make_samples(system: System, *patterns: str) -> tuple[PositionColumns, ...]:
    return tuple(PositionColumns(pattern, system, row_type=RowType.SAMPLES) for pattern in patterns)


def _make_fractions(pattern: str) -> PositionColumns:
    return PositionColumns(pattern, System.PICTURE_FRACTION, System.SCREEN_FRACTION)


_IMAGE = ("image", "picture", "stimulus", "image name", "image file", "image id", "stimulus name", "img", "stim")
_FIXATION_NUMBER = tuple(
    name for name in make_identifier_names("fixation", "fix") if " " in name and "name" not in name
)
_TOBII_POINTS = ("Fixation point {} [DACS px]", "Fixation point {}")
_SIDES = ("Left", "Right")

PLAIN = TableSchema(
    "plain table",
    (
        *_make_undeclared("{}", "{} px", "{} pixels", row_type=None),
        *_make_undeclared("fix {}", "{} fix", "fixation {}", "fixation point {}"),
        *_make_undeclared(
            "pos {}", "{} pos", "position {}", "{} position", "{} coordinate", "location {}", row_type=None
        ),
        PositionColumns("screen {}", System.SCREEN, row_type=None),
        PositionColumns("{} screen", System.SCREEN, row_type=None),
        *_make_undeclared("gaze {}", "gaze {} [px]", "gaze point {}", "{} gaze", "avg {}", row_type=RowType.SAMPLES),
        *_make_undeclared(
            "{eye} {}", "{} {eye}", "{eye} gaze {}", "gaze {eye} {}", "gaze {} {eye}", row_type=RowType.SAMPLES
        ),
    ),
    eyes=(*_SIDES, "L", "R"),
    image=_IMAGE,
    trial=make_identifier_names("trial"),
    message=("message", "messages", "msg"),
    fixation_id=_FIXATION_NUMBER,
    event=("event", "event type", "type", "label", "category", "class", "event name", "name", "eye movement type"),
    fixation_flag=("is fixation", "is fix"),
    eye=("eye", "eye used"),
    valid=("valid", "validity", "is valid", "{eye} validity", "validity {eye}", "{eye} valid"),
    order=(*_FIXATION_NUMBER, "fixation order", "order", "idx", "index"),
    time=("start t", "start", "start time", "fix start", "fixation start", "t start", "time", "timestamp", "t"),
    end=("end t", "end", "end time", "fix end", "fixation end", "t end", "stop"),
    onset=("onset", "fix onset", "fixation onset"),
    duration=("fixation duration", "fix duration", "fix dur", "duration", "dur"),
    is_plain=True,
)

_GAZEPOINT = TableSchema(
    "Gazepoint export",
    (PositionColumns("FPOG{}", System.SCREEN_FRACTION),),
    image=("MEDIA_NAME",),
    trial=("MEDIA_ID",),
    fixation_id=("FPOGID",),
    fixation_flag=("FPOGV",),
    valid=("BPOGV",),
    order=("FPOGID",),
    time=("TIME", "TIME(*"),
    onset=("FPOGS",),
    duration=("FPOGD",),
    time_unit="s",
)
_IMOTIONS = TableSchema(
    "iMotions export",
    (
        PositionColumns("Fixation{}", System.SCREEN),
        *_make_samples(System.SCREEN, "Gaze{}", "ET_Gaze{eye}{}", "Gaze{eye}{}"),
    ),
    marker=("SourceStimuliName", "EventSource", "Respondent Name"),
    eyes=_SIDES,
    image=("SourceStimuliName", "StimulusName", "Stimulus Label"),
    viewer=("Respondent Name", "Name"),
    viewer_prefix="Respondent Name",
    has_other_sensors=True,
    fixation_id=("FixationSeq", "Fixation Index"),
    valid=("ET_Validity{eye}", "Validity{eye}"),
    time=("Timestamp", "Fixation Start"),
    duration=("FixationDuration",),
    time_unit="ms",
)
_PUPIL_MAPPER = TableSchema(
    "Pupil Marker Mapper export",
    (_make_fractions("fixation {} [normalized]"),),
    viewer=("recording id",),
    trial=("section id",),
    fixation_id=("fixation id",),
    on_image=("fixation detected on surface", "fixation detected in reference image"),
    time=("start timestamp",),
    start=("section start time",),
    end=("end timestamp",),
    duration=("duration",),
    prepare=pupil.join_sections,
)

SCHEMAS = (
    TableSchema(
        "EyeLink fixation report",
        (PositionColumns("CURRENT_FIX_{}", System.SCREEN),),
        image=_IMAGE,
        viewer=("RECORDING_SESSION_LABEL", "DATA_FILE"),
        trial=("TRIAL_INDEX", "TRIAL_LABEL"),
        eye=("EYE_USED",),
        order=("CURRENT_FIX_INDEX",),
        onset=("CURRENT_FIX_START",),
        end=("CURRENT_FIX_END",),
        duration=("CURRENT_FIX_DURATION",),
        time_unit="ms",
    ),
    TableSchema(
        "EyeLink sample report",
        _make_samples(System.SCREEN, "{eye}_GAZE_{}"),
        marker=("RECORDING_SESSION_LABEL", "TRIAL_INDEX", "SAMPLE_INDEX"),
        eyes=_SIDES,
        image=_IMAGE,
        viewer=("RECORDING_SESSION_LABEL", "DATA_FILE"),
        trial=("TRIAL_INDEX", "TRIAL_LABEL"),
        message=("SAMPLE_MESSAGE",),
        time=("TIMESTAMP",),
    ),
    TableSchema(
        "Tobii Pro Lab export mapped to a snapshot",
        (
            PositionColumns("Mapped fixation {}*", System.PICTURE),
            *_make_samples(System.PICTURE, "Mapped gaze point {}*"),
        ),
        viewer=("Participant name",),
        recording=("Recording name",),
        fixation_id=("Mapped eye movement type index",),
        event=("Mapped eye movement type",),
        time=("Recording timestamp",),
        width=("Snapshot width",),
        height=("Snapshot height",),
        image_prefix="Snapshot:",
        prepare=tobii.split_snapshots,
    ),
    TableSchema(
        "Tobii Pro Lab export",
        (
            *(PositionColumns(pattern, System.SCREEN, needs_rect=True) for pattern in _TOBII_POINTS),
            PositionColumns("Fixation point {} [MCS norm]", System.PICTURE_FRACTION),
            *(PositionColumns(pattern, System.SCREEN) for pattern in _TOBII_POINTS),
            *_make_samples(System.SCREEN, "Gaze point {} [DACS px]", "Gaze point {}"),
            *_make_samples(System.PICTURE_FRACTION, "Gaze point {} [MCS norm]"),
        ),
        marker=(
            *("Eye movement type", "Eye movement type index", "Presented Media name", "Presented Stimulus name"),
            *("Recording name", "Participant name", "Fixation point X [DACS px]", "Fixation point X [MCS norm]"),
        ),
        eyes=_SIDES,
        image=("Presented Media name", "Presented Stimulus name"),
        viewer=("Participant name",),
        recording=("Recording name",),
        fixation_id=("Eye movement type index",),
        event=("Eye movement type",),
        valid=("Validity {eye}",),
        time=("Recording timestamp",),
        duration=("Gaze event duration", "Eye movement event duration"),
        left=("Presented Media position X [DACS px]", "Presented Media position X"),
        top=("Presented Media position Y [DACS px]", "Presented Media position Y"),
        width=("Presented Media width [px]", "Presented Media width"),
        height=("Presented Media height [px]", "Presented Media height"),
        file_width=("Original Media width [px]", "Original Media width"),
        file_height=("Original Media height [px]", "Original Media height"),
    ),
    TableSchema(
        "Tobii Studio export",
        (
            PositionColumns("FixationPoint{} (MCSpx)", System.PICTURE),
            *_make_samples(System.SCREEN, "GazePoint{} (ADCSpx)"),
            *_make_samples(System.PICTURE, "GazePoint{} (MCSpx)"),
        ),
        eyes=_SIDES,
        image=("MediaName",),
        viewer=("ParticipantName",),
        recording=("RecordingName",),
        fixation_id=("FixationIndex",),
        event=("GazeEventType",),
        valid=("Validity{eye}",),
        time=("RecordingTimestamp",),
        duration=("GazeEventDuration",),
        time_unit="ms",
        left=("MediaPosX (ADCSpx)",),
        top=("MediaPosY (ADCSpx)",),
        width=("MediaWidth",),
        height=("MediaHeight",),
    ),
    TableSchema(
        "older Tobii Studio export",
        (PositionColumns("MappedFixationPoint{}", System.PICTURE),),
        eyes=_SIDES,
        image=("StimuliName",),
        viewer_prefix="Subject:",
        message=(tobii.MESSAGE_COLUMN,),
        prepare=tobii.append_events,
        fixation_id=("FixationIndex",),
        valid=("Validity{eye}",),
        order=("FixationIndex",),
        time=("Timestamp",),
        duration=("FixationDuration",),
        time_unit="ms",
        width=("MediaWidth",),
        height=("MediaHeight",),
    ),
    TableSchema(
        "Tobii SDK samples",
        _make_samples(System.SCREEN_FRACTION, "{eye}GazePos2d{}", "{eye}_gaze_point_on_display_area_{}"),
        eyes=(*_SIDES, "L", "R"),
        image=_IMAGE,
        trial=PLAIN.trial,
        message=PLAIN.message,
        valid=("{eye}Validity", "{eye}_gaze_point_validity", "{eye}_gaze_point_valid"),
        time=("RelTimestamp", "system_time_stamp", "device_time_stamp", "Timestamp", "Time"),
    ),
    TableSchema(
        "SMI BeGaze event statistics",
        (
            PositionColumns("Fixation Position {} [px]", System.SCREEN),
            PositionColumns("Visual Intake Position {} [px]", System.SCREEN),
        ),
        image=("Stimulus",),
        viewer=("Participant",),
        trial=("Trial",),
        fixation_id=("Index",),  # a fixation has a row for each area that holds it
        event=("Category",),
        eye=("Eye L/R",),
        onset=("Event Start Trial Time",),
        end=("Event End Trial Time",),
        duration=("Event Duration",),
    ),
    TableSchema(
        "SMI BeGaze samples",
        _make_samples(System.SCREEN, "Point of Regard {eye} {} [px]"),
        eyes=("Binocular", *_SIDES),
        image=("Stimulus",),
        viewer=("Participant",),
        trial=("Trial",),
        fixation_id=("Index {eye}",),
        event=("Category {eye}",),
        time=("RecordingTime",),
    ),
    TableSchema(
        "SMI IDF samples",
        _make_samples(System.SCREEN, "{eye} POR {} [px]"),
        eyes=("B", "L", "R"),
        image=("Stimulus",),
        trial=("Trial",),
        event=("{eye} Event Info",),
        time=("Time",),
        viewer_prefix="Subject:",
        screen_prefix="Calibration Area:",
    ),
    TableSchema(
        "SMI events",
        (PositionColumns("Location {}", System.SCREEN),),
        marker=("Dispersion X",),
        trial=("Trial",),
        message=("message",),
        eye=("eye",),
        time=("Start",),
        duration=("Duration",),
        time_unit="us",
        viewer_prefix="Subject:",
        image_prefix="Stimulus:",
        screen_prefix="Calibration Area:",
        prepare=smi.merge_fixations_and_messages,
    ),
    dataclasses.replace(
        _IMOTIONS,
        name="older iMotions export",
        positions=tuple(
            dataclasses.replace(entry, system=System.PICTURE, system_with_screen=System.SCREEN)
            for entry in _IMOTIONS.positions
        ),
        marker=("FixationSeq",),
    ),
    _IMOTIONS,
    dataclasses.replace(_GAZEPOINT, marker=("CS", "BPOGX"), ignored=("USER",)),  # it holds messages, not viewers
    _GAZEPOINT,
    dataclasses.replace(
        _PUPIL_MAPPER,
        name="Pupil Reference Image Mapper export",
        positions=(PositionColumns("fixation {} [px]", System.PICTURE),),
        marker=("fixation detected in reference image",),
    ),
    _PUPIL_MAPPER,
    TableSchema(
        "Pupil Core surface export",
        (_make_fractions("norm_pos_{}"),),
        marker=("on_surf", "on_srf"),
        fixation_id=("fixation_id",),
        on_image=("on_surf", "on_srf"),
        time=("start_timestamp",),
        starts_at_first_row=True,
        duration=("duration",),
        is_y_up=True,
    ),
    TableSchema(
        "Pupil scene camera export",
        _make_undeclared("fixation {} [px]", "norm_pos_{}", "gaze {} [px]"),
        marker=("start timestamp [ns]", "start_timestamp", "gaze_timestamp", "timestamp [ns]"),
        skip_reason="holds positions in the scene camera, not on an image: export them from a Reference Image Mapper, "
        "a Marker Mapper or a surface",
    ),
    PLAIN,
)

_FIXJAX = TableSchema(
    "table of fixations",
    PLAIN.positions[:1],
    image=("image",),
    viewer=("viewer",),
    trial=("trial",),
    order=("order",),
    onset=("onset",),
    duration=("duration",),
    time_unit="ms",
    is_plain=True,
    is_final=True,
)
_FIXJAX_COLUMNS = ("image", "viewer", "trial", "order", "x", "y", "onset", "duration")


@functools.lru_cache(maxsize=256)
def recognize_schema(
    names: tuple[str, ...], x: str | None, y: str | None
) -> tuple[TableSchema, PositionColumns] | None:
    """Returns the schema of a table with this header, if any. `x` and `y` are the columns that the user has named."""
    header = Header(names)
    if header.has_all(*_FIXJAX_COLUMNS) and not (x or y):
        return _FIXJAX, _FIXJAX.positions[0]
    candidates = [
        (schema, position)
        for schema in SCHEMAS
        if not schema.marker or header.find_first(schema.marker)
        for position in schema.positions
        if any(header.has_all(*position.names, eye=eye) for eye in schema.eyes)
        if not position.needs_rect
        or all(map(header.find_first, (schema.left, schema.top, schema.width, schema.height)))
    ]
    if not (x or y):
        # A table that has both is read for its fixations, whichever schema has its samples.
        return min(candidates, key=lambda candidate: candidate[1].row_type is RowType.SAMPLES, default=None)
    if not header.has_all(x or "x", y or "y"):
        return None
    readable = [(schema, position) for schema, position in candidates if not schema.skip_reason]
    named = [
        (schema, position) for schema, position in readable if to_keyword(position.names[0]) == to_keyword(x or "x")
    ]
    vendors = [(schema, position) for schema, position in readable if not schema.is_plain]
    schema, position = (named or vendors or [(PLAIN, PLAIN.positions[0])])[0]
    return schema, dataclasses.replace(position, row_type=None) if schema.is_plain else position
