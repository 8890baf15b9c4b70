// The measurement and the latest message, over the image. Both are set as text, never as markup.

const COLOURS = { ok: "#7be07b", review: "#ffb400", declined: "#ff8c8c", error: "#ff8c8c" };

function element(name, style) {
  const made = document.createElement("div");
  made.dataset.cy = `calipers-${name}`;
  made.style.cssText = style;
  return made;
}

export const banner = element(
  "banner",
  `position: fixed; bottom: 12px; left: 50%; transform: translateX(-50%); max-width: 46%; z-index: 20;
   padding: 6px 14px; border-radius: 6px; background: #000c; color: #ccd; font: 13px sans-serif;
   text-align: center; pointer-events: none`,
);
const figures = element("figures", "font-size: 18px");
const reason = element("reason", "");
const message = element("message", "");
const notice = element("notice", "font-size: 11px; opacity: 0.7");
notice.textContent = "For research only; not a medical device";
banner.role = "status";
banner.append(figures, reason, message, notice);

export function showFigures(result = {}) {
  const uncalibrated = result.status !== "declined" && result.spacing_source?.startsWith("none");
  figures.textContent = result.summary ?? "";
  reason.textContent = [result.status === "review" && `Review: ${result.reason}`, uncalibrated && "No pixel size is known"]
    .filter(Boolean)
    .join(". ");
  figures.style.color = reason.style.color = COLOURS[result.status] ?? "";
}

export function showMessage(text, isError = false) {
  message.textContent = text.charAt(0).toUpperCase() + text.slice(1);
  message.style.color = isError ? COLOURS.error : "";
}
