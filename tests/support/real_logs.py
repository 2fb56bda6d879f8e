"""What the logs of the jobs in real_dumps.py must give."""

from harness import ddptrace, report
from real_dumps import CULPRIT, HEALTHY


def check(case, backend, scenario, log):
    if scenario in HEALTHY:
        case.assertEqual(ddptrace("report", log, status=1).stdout, "")
        return
    result = report(log)
    hang, crash = result["hang"] or result["waiting"] or {}, result["crash"] or {}
    case.assertIn(result["verdict"], ("hang", "inconclusive"))
    case.assertIn(hang.get("culprit_ranks", []), ([], [CULPRIT]), result["summary"])
    if scenario == "exception":
        case.assertEqual((crash["rank"], crash["exception"]), (CULPRIT, "ValueError"))
        case.assertEqual(crash["where"]["function"], "exception")
    elif scenario in ("absent", "wrapped", "subgroups"):
        case.assertEqual(hang["culprit_ranks"] + hang["suspect_ranks"], [CULPRIT], backend)
    else:  # Only some releases log what was called. gloo may abort whichever rank notices.
        case.assertTrue(not crash or "gloo/transport" in crash["message"], result["summary"])
