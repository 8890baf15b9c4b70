"""The MONAI Label app: pick a case, segment it, correct it, submit it and retrain."""

from calipers.upstream import let_monai_label_import

let_monai_label_import()
