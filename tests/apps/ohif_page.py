"""Drive the real OHIF in headless Chromium. The benchmarks use this too."""

import importlib.util
import shutil
from contextlib import contextmanager

import cv2
import numpy as np

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MISSING = not (CHROMIUM and importlib.util.find_spec("playwright")) and "needs Chromium and Playwright"

_NOTICING_MS = 500  # for the mode to notice that the screen has changed
_VIEWPORT = (
    "services.cornerstoneViewportService.getCornerstoneViewport(services.viewportGridService.getActiveViewportId())"
)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield browser
        browser.close()


class Viewer:
    def __init__(self, browser, url):
        self.url, self.page = url, browser.new_page(viewport={"width": 1400, "height": 800})
        self.page.set_default_timeout(45_000)
        self.elsewhere, self.errors, self.questions = [], [], []
        self.page.on("request", lambda request: self._note(request.url))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("dialog", lambda dialog: (self.questions.append(dialog.message), dialog.accept()))

    def _note(self, url):
        if not url.removeprefix("blob:").startswith((self.url, "data:")):
            self.elsewhere.append(url)

    def open(self, study, mode="calipers"):
        self.page.goto(f"{self.url}/ohif/{mode}?StudyInstanceUIDs={study}")
        return self.wait_for_case() if mode == "calipers" else self.wait_for_image()

    def wait_for_image(self):
        self.page.wait_for_function(f"document.querySelector('canvas') && {_VIEWPORT}?.viewportStatus === 'rendered'")
        return self

    def wait_for_case(self):
        self.page.wait_for_function("window.services?.segmentationService.getSegmentations().length")
        return self.settle()

    def settle(self):
        """Wait until no action is under way."""
        self.page.wait_for_function("!document.querySelector('[data-cy=calipers-message]').textContent.endsWith('…')")
        return self

    def text(self, part):
        return self.page.text_content(f"[data-cy=calipers-{part}]")

    def press(self, button):
        self.page.click(f"[data-cy={button}]")
        return self.settle()

    def evaluate(self, script, argument=None):
        """`script` is a function of the active viewport and the argument."""
        return self.page.evaluate(f"argument => ({script})({_VIEWPORT}, argument)", argument)

    def show_frame(self, index):
        self.evaluate(
            "(viewport, imageIndex) => cornerstone.utilities.jumpToSlice(viewport.element, {imageIndex})", index
        )
        self.page.wait_for_function(f"{_VIEWPORT}.getCurrentImageIdIndex() === {index}")
        self.page.wait_for_timeout(_NOTICING_MS)
        self.settle()

    def show_series(self, position, *instances):
        self.page.locator("[data-cy=study-browser-thumbnail]").nth(position).dblclick()
        self.page.wait_for_function(
            f"uids => uids.some(uid => {_VIEWPORT}?.getCurrentImageId()?.includes(uid))", arg=instances
        )
        self.wait_for_image().page.wait_for_timeout(_NOTICING_MS)
        self.settle()

    def show_instance(self, uid):
        self.show_frame(
            self.evaluate("(viewport, uid) => viewport.getImageIds().findIndex(id => id.includes(uid))", uid)
        )

    def show_axial(self):
        self.page.click("[data-cy=Layout]")
        self.page.get_by_text("MPR", exact=True).click()
        self.page.wait_for_function(f"{_VIEWPORT}?.type === 'orthographic'")
        self.wait_for_image().page.wait_for_timeout(2 * _NOTICING_MS)
        return self.settle()

    def run_stock_model(self):
        self.page.click("tr:has(#monailabelServerURL) button")
        self.page.get_by_text("Auto-Segmentation").click()
        self.page.get_by_role("button", name="Run").first.click()
        self.page.get_by_text("Running Segmentation - Successful").wait_for()

    def screen(self):
        self.page.evaluate("new Promise(drawn => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
        return cv2.imdecode(np.frombuffer(self.page.screenshot(), np.uint8), cv2.IMREAD_COLOR)

    def shows_picture(self, frame):
        """Whether the screen's greys, away from the banner at the top, go with those of this frame."""
        corners = np.float32([(0, 0), (100, 0), (0, 100)])
        to_page = cv2.getAffineTransform(corners, np.float32([self.pixel_on_page(*corner) for corner in corners]))
        shown = cv2.warpAffine(self.screen(), to_page, frame.shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        grey = cv2.erode(np.uint8(np.ptp(shown, axis=2) < 10), np.ones((5, 5))) > 0
        grey[: len(frame) // 8] = False
        # A small viewport cannot show each speckle.
        seen, true = (cv2.blur(np.float32(each), (3, 3))[grey] for each in (shown[..., 0], frame))
        return seen.std() > 10 and np.corrcoef(seen, true)[0, 1] > 0.9

    def shows_outline_at(self, pixels_xy):
        """Whether the screen is coloured, where the image is grey, beside each of these pixels."""
        screen = self.screen()
        places = np.rint([self.pixel_on_page(*pixel) for pixel in pixels_xy]).astype(int)
        return all(np.ptp(screen[y - 3 : y + 4, x - 3 : x + 4], axis=2).max() > 60 for x, y in places)

    def on_page(self, world):
        script = """(viewport, world) => {
            const [x, y] = viewport.worldToCanvas(world), box = viewport.canvas.getBoundingClientRect();
            return [x + box.left, y + box.top];
        }"""
        return self.evaluate(script, list(world))

    def pixel_on_page(self, column, row):
        script = "(viewport, [column, row]) => [...viewport.getImageData().imageData.indexToWorld([column, row, 0])]"
        return self.on_page(self.evaluate(script, [float(column), float(row)]))

    def stroke(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=4)
        self.page.mouse.up()

    def figures_after(self, change):
        """The figures once `change` has made them differ."""
        before = self.text("figures")
        change()
        script = "before => ![before, ''].includes(document.querySelector('[data-cy=calipers-figures]').textContent)"
        self.page.wait_for_function(script, arg=before)
        return self.settle().text("figures")

    def handles(self):
        """The places on the page of the first outline's handles."""
        outlines = (
            "cornerstoneTools.annotation.state.getAllAnnotations().filter(each => each.data.contour?.polyline.length)"
        )
        self.page.wait_for_function(f"{outlines}.length")
        return np.array([self.on_page(world) for world in self.page.evaluate(f"{outlines}[0].data.handles.points")])

    def label_counts(self):
        """How many pixels of each value the viewer holds, by (source instance, frame from one)."""
        script = """() => {
            const [{ representationData: { Labelmap: map } }] = services.segmentationService.getSegmentations();
            const volume = map.volumeId && cornerstone.cache.getVolume(map.volumeId);
            return (map.imageIds ?? volume.imageIds).map(id => {
                const image = cornerstone.cache.getImage(id), counts = [0, 0, 0, 0];
                for (const value of image.getPixelData()) counts[value]++;
                return [image.referencedImageId, counts.slice(1)];
            });
        }"""
        named = ((source.split("/"), counts) for source, counts in self.page.evaluate(script))
        return {(parts[-3], int(parts[-1])): counts for parts, counts in named}
