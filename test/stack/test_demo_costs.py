from robustness_monitor.monitor.monitor_report import AnswerRecord, ClassRecord, FrameRecord
from robustness_monitor.stack.demo_costs import compare_detectors


def answer(is_found, condition="clean", left_out=None):
    car = ClassRecord(labels=1, scores=[1] * is_found, true=[True] * is_found)
    return AnswerRecord(
        delivery="answered", latency_ms=0, condition=condition, left_out=left_out, classes={"car": car}
    )


def frames(*pairs):
    return [
        FrameRecord(
            time=0, stamp=stamp, scene=None, source_frame=None, faults={}, detectors={"a": a, "fused": b}
        )
        for stamp, (a, b) in enumerate(pairs)
    ]


def test_all_detectors_are_compared_on_the_same_frames():
    """Only the second frame is hard, and fusion has no score for it under the fault."""
    clean = frames((answer(True), answer(True)), (answer(False), answer(False)))
    faulted = frames((answer(True), answer(False, "fog")), (answer(False), answer(False, "unknown", "why")))
    assert compare_detectors(faulted, clean, ["a", "fused"]) == {
        "a": {"fog": (1, 1, 1)},
        "fused": {"fog": (1, 0, 1)},
    }
