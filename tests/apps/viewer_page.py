"""Drive the viewer in headless Chromium, and read its screen. The benchmarks use this too."""

import importlib.util
import re
import shutil
from contextlib import contextmanager

import cv2
import numpy as np

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MISSING = not (CHROMIUM and importlib.util.find_spec("playwright")) and "needs Chromium and Playwright"

_SETTLED = """async () => {
    const { isPictureShown } = await import('/viewer/page/stage.js'), { state } = await import('/viewer/page/state.js');
    const hasHandles = () => state.handles[state.slice] || state.message.isError;
    const isReady = () => state.shown ? isPictureShown() && hasHandles() : state.message.isError;
    while (document.body.ariaBusy !== 'false' || !isReady()) await new Promise(later => setTimeout(later, 20));
    await new Promise(drawn => requestAnimationFrame(() => requestAnimationFrame(drawn)));
}"""
# From the last release of the mouse or press of a key, until the reply has been painted.
_TIMED = """() => {
    let started;
    for (const kind of ['pointerup', 'keydown']) addEventListener(kind, ({ timeStamp }) => started = timeStamp, true);
    window.timed = new Promise(done => new MutationObserver(() => {
        const stop = () => done(performance.now() - started);
        if (document.body.ariaBusy === 'false') requestAnimationFrame(() => setTimeout(stop));
    }).observe(document.body, { attributeFilter: ['aria-busy'] }));
}"""
_ON_PAGE = """async points => {
    const { toScreen } = (await import('/viewer/page/stage.js')).projections();
    const { left, top } = document.getElementById('stage').getBoundingClientRect();
    return points.map(toScreen).map(([x, y]) => [x + left, y + top]);
}"""


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        yield browser
        browser.close()


class Viewer:
    """Points are (x, y) in the pixels of the slice that is shown."""

    def __init__(self, browser, url, size=(1280, 720)):
        self.url, self.page = url, browser.new_page(viewport=dict(zip(("width", "height"), size, strict=True)))
        self.page.set_default_timeout(90_000)
        self.elsewhere, self.errors, self.questions, self.agrees = [], [], [], True
        self.page.on("request", lambda request: self._note(request.url))
        self.page.on("pageerror", lambda error: self.errors.append(error.stack))
        self.page.on("dialog", self._answer)

    def _note(self, url):
        if not url.removeprefix("blob:").startswith((self.url, "data:")):
            self.elsewhere.append(url)

    def _answer(self, dialog):
        self.questions.append(dialog.message)
        (dialog.accept if self.agrees else dialog.dismiss)()

    def open(self, path="/viewer/"):
        self.page.goto(self.url + path)
        return self.settle()

    def settle(self):
        """Wait until no action is under way, and the screen has been drawn."""
        self.page.evaluate(f"Promise.race([({_SETTLED})(), new Promise((_, fail) => setTimeout(fail, 90000))])")
        return self

    def timed_ms(self, act):
        self.page.evaluate(_TIMED)
        act()
        taken_ms = self.page.evaluate("window.timed")
        self.settle()
        return taken_ms

    def text(self, part):
        return self.page.inner_text(f"#{part}")

    def number(self, pattern):
        return float(re.search(pattern, self.text("summary"))[1])

    def press(self, name, nth=0):
        self.page.get_by_role("button", name=name, exact=True).nth(nth).click()
        return self.settle()

    def key(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.settle()
        return self

    def choose(self, name):
        self.page.locator("#cases button span:first-child", has_text=name).first.click()
        return self.settle()

    def listed(self):
        return self.page.locator("#cases button").all_inner_texts()

    @property
    def slice(self):
        return int(self.text("slice-text").split()[1])

    def show_slice(self, index):
        self.page.locator("#slice").fill(str(index))
        return self.settle()

    def on_page(self, points):
        return np.array(self.page.evaluate(_ON_PAGE, np.reshape(points, (-1, 2)).astype(float).tolist()))

    def stroke(self, *points, waits=True):
        """With one point, a click."""
        first, *others = self.on_page(points)
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for point in others:
            self.page.mouse.move(*point)
        self.page.mouse.up()
        self.page.mouse.move(0, 0)  # takes the brush's ring off the picture
        return self.settle() if waits else self

    def stage(self):
        """A screenshot of the picture's part of the page."""
        clip = self.page.locator("#stage").bounding_box()
        return cv2.imdecode(np.frombuffer(self.page.screenshot(clip=clip), np.uint8), cv2.IMREAD_COLOR)[
            ..., ::-1
        ].copy()

    def _seen(self, shape):
        """The screen, the page's places of a slice's pixels, and which of those are in sight."""
        box, corners = self.page.locator("#stage").bounding_box(), self.on_page([(0, 0), (1, 1)])
        scale, start = corners[1] - corners[0], corners[0] - (box["x"], box["y"]) - 0.5
        screen = self.stage()
        to_screen = np.array([[scale[0], 0, start[0]], [0, scale[1], start[1]]])
        back = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        in_sight = cv2.warpAffine(np.ones(screen.shape[:2], np.float32), to_screen, shape[::-1], flags=back) > 0.99
        return screen, to_screen, cv2.warpAffine(screen, to_screen, shape[::-1], flags=back), in_sight

    def shows_picture(self, plane):
        """Whether the screen's greys go with those of this frame or slice."""
        _, _, shown, in_sight = self._seen(plane.shape)
        grey = cv2.erode(np.uint8((np.ptp(shown, axis=2) < 8) & in_sight), np.ones((3, 3))) > 0
        # A small stage cannot show each speckle.
        seen, true = (cv2.blur(np.float32(each), (3, 3))[grey] for each in (shown[..., 0], plane))
        return seen.std() > 5 and np.corrcoef(seen, true)[0, 1] > 0.97

    def shows_mask(self, plane, colours):
        """Whether the labels' colours are on the screen along the mask's borders, and nowhere else."""
        screen, to_screen, _, _ = self._seen(plane.shape)
        labels = cv2.warpAffine(np.ascontiguousarray(plane), to_screen, screen.shape[1::-1], flags=cv2.INTER_NEAREST)
        borders = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((2, 2))) > 0
        drawn = np.ptp(screen, axis=2) > 70
        is_used = [(np.abs(screen[drawn].astype(int) - colour).max(axis=1) < 22).sum() > 10 for colour in colours]
        if any(is_used) != labels.any() or any(used and value not in labels for value, used in enumerate(is_used, 1)):
            return False
        if not borders.any():
            return not drawn.any()
        near_border, near_drawn = (cv2.dilate(np.uint8(each), np.ones((5, 5))) > 0 for each in (borders, drawn))
        return near_drawn[borders].mean() > 0.9 and near_border[drawn].mean() > 0.98  # handles cover some
