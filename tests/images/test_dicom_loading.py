"""What reading DICOM imports."""

import subprocess
import sys

_CODE = """
import sys
from calipers.upstream import defer_pydicom_downloader
defer_pydicom_downloader()
import pydicom
assert "requests" not in sys.modules
assert pydicom.data.data_manager.get_url_map()
assert "requests" in sys.modules
"""


def test_pydicom_s_downloader_loads_only_when_it_is_used():
    subprocess.run([sys.executable, "-c", _CODE], check=True)
