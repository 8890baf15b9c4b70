// The measurement and the latest message, over the image. Both are set as text, never as markup.

function part(name) {
  const element = document.createElement("div");
  element.dataset.cy = `calipers-${name}`;
  return element;
}

const [figures, reason, message, notice] = ["figures", "reason", "message", "notice"].map(part);
const style = Object.assign(document.createElement("link"), { rel: "stylesheet", href: "/ohif/mode/mode.css" });
notice.textContent = "For research only; not a medical device";

export const banner = Object.assign(part("banner"), { role: "status" });
banner.append(style, figures, reason, message, notice);

export function showFigures({ summary = "", status = "", reason: why, calibrated } = {}, caution) {
  const uncalibrated = ["ok", "review"].includes(status) && !calibrated;
  const doubts = [...new Set([status === "review" && why, summary && caution])].filter(Boolean).join("; ");
  const remarks = [doubts && `Review: ${doubts}`, uncalibrated && "No pixel size is known"];
  figures.textContent = summary;
  reason.textContent = remarks.filter(Boolean).join(". ");
  figures.dataset.status = reason.dataset.status = doubts ? "review" : status;
}

export function showMessage(text, isError = false) {
  message.textContent = text.charAt(0).toUpperCase() + text.slice(1);
  message.dataset.status = isError ? "error" : "";
}
