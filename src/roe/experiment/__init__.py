"""Drawing enrolments and scoring them under keys, for `evaluate`, `calibrate` and the audit."""
