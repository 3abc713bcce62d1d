export function isRecordingUrl(url: string): boolean {
  return /^\s*recording:\/\//i.test(url);
}
